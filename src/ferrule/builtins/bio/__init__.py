"""The `bio_struct` toolset: predicted structures from AlphaFold DB, and sequence search with NCBI BLAST."""

from __future__ import annotations

from functools import partial

from ferrule.builtins import Surroundings
from ferrule.builtins.bio import alphafold
from ferrule.builtins.bio.blast import Blast
from ferrule.builtins.bio.options import BioOptions
from ferrule.builtins.bio.queries import DATABASES, PROGRAMS
from ferrule.builtins.options import read_options
from ferrule.tools import Tool, Toolset
from ferrule.tools.schema import object_schema

_FETCH = "Look up a protein's predicted 3D structure in AlphaFold DB. Gives file URLs, pLDDT confidence and sequence."
_FETCH_PARAMETERS = {
    "uniprot_id": {
        "type": "string",
        "pattern": r"^ *[A-Za-z][0-9]([A-Za-z0-9]{3}[0-9]){1,2}(-[0-9]{1,3})? *$",
        "description": "A UniProt accession such as P05067, or P05067-4 for an isoform. Not a gene's name.",
    },
}
_BLAST = (
    "Identify a protein or DNA sequence, or find similar ones, with NCBI BLAST. It takes minutes, in two calls: "
    "give a sequence to get a request_id, then give that request_id to wait for the hits."
)
_BLAST_PARAMETERS = {
    "sequence": {"type": "string", "maxLength": 200_000, "description": "Letters, one FASTA record or an accession."},
    "database": {"type": "string", "enum": [*DATABASES], "description": "By default nr for protein and nt for DNA."},
    "program": {"type": "string", "enum": [*PROGRAMS], "description": "By default what fits sequence and database."},
    "max_hits": {"type": "integer", "minimum": 1, "maximum": 100, "default": 10, "description": "How many hits."},
    "request_id": {"type": "string", "pattern": "^[A-Za-z0-9-]{0,40}$", "description": "From an earlier call."},
}


class BioStruct(Toolset):
    """Look up predicted protein structures, and search for similar sequences."""

    name = "bio_struct"

    def __init__(self, surroundings: Surroundings) -> None:
        options = read_options(BioOptions, self.name, surroundings.settings)
        blast = Blast(options)
        fetch = Tool(
            "alphafold_fetch",
            _FETCH,
            object_schema(_FETCH_PARAMETERS, "uniprot_id"),
            partial(alphafold.fetch, options),
            read_only=True,
            parameter_aliases={"accession": "uniprot_id"},
        )
        search = Tool(
            "seq_blast",
            _BLAST,
            object_schema(_BLAST_PARAMETERS),
            blast.search,
            read_only=True,
            timeout=blast.longest_call,
            parameter_aliases={"query": "sequence", "seq": "sequence", "db": "database", "rid": "request_id"},
        )
        search.bare_parameter = "sequence"
        super().__init__(tools=[fetch, search])
