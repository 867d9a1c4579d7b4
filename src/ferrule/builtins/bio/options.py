"""The settings under `tools.bio_struct`."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from ferrule.builtins.options import Url, option
from ferrule.errors import ConfigError

SETTINGS = "tools.bio_struct"
_NCBI_INTERVAL, _NCBI_POLL = 10, 60


@dataclass(frozen=True, slots=True)
class BioOptions:
    alphafold_url: Url = "https://alphafold.ebi.ac.uk"
    blast_url: Url = "https://blast.ncbi.nlm.nih.gov/Blast.cgi"
    email: str = ""
    blast_wait: float = option(300, least=0)
    blast_interval: float = option(_NCBI_INTERVAL, least=0)
    blast_poll: float = option(_NCBI_POLL, least=0.01)

    def __post_init__(self) -> None:
        is_ncbi = (urlsplit(self.blast_url).hostname or "").rstrip(".").endswith(".nih.gov")
        if is_ncbi and (self.blast_interval < _NCBI_INTERVAL or self.blast_poll < _NCBI_POLL):
            raise ConfigError(
                f"NCBI blocks those who ask too often. Under {SETTINGS}, "
                f"set blast_interval to at least {_NCBI_INTERVAL} and blast_poll to at least {_NCBI_POLL}."
            )
