"""Sum up one entry of AlphaFold DB."""

from __future__ import annotations

from typing import Any

from ferrule.builtins.bio.options import SETTINGS, BioOptions
from ferrule.builtins.listing import first_few
from ferrule.builtins.service import Fault, Response, Service
from ferrule.support.redaction import redact

Entry = dict[str, Any]

_OLD_NAMES = {
    "modelEntityId": "entryId",
    "sequence": "uniprotSequence",
    "sequenceStart": "uniprotStart",
    "sequenceEnd": "uniprotEnd",
}
_BANDS = {
    "fractionPlddtVeryHigh": "very high (over 90)",
    "fractionPlddtConfident": "confident (70-90)",
    "fractionPlddtLow": "low (50-70)",
    "fractionPlddtVeryLow": "very low (under 50)",
}
# File names change with each release, so URLs are only ever taken from the reply.
_FILES = {"cifUrl": "CIF", "pdbUrl": "PDB", "plddtDocUrl": "pLDDT by residue", "paeDocUrl": "Predicted aligned error"}
_MOST_OTHERS = 30


async def fetch(options: BioOptions, uniprot_id: str) -> str:
    accession = uniprot_id.strip().upper()
    service = Service("AlphaFold DB", options.alphafold_url, SETTINGS, interval=0.1, diagnose=_diagnose)
    response = await service.get(f"api/prediction/{accession}", accept=[404])
    if response.status == 404 and not response.text().lstrip().startswith(("{", "[")):
        raise service.error("setup", response.detail())
    body = [] if response.status == 404 else response.json()
    if not isinstance(body, list) or not all(isinstance(entry, dict) for entry in body):
        raise service.error("setup", "the reply holds no list of models")
    entries = [{new: entry.get(old) for new, old in _OLD_NAMES.items()} | entry for entry in body]
    # Isoforms come too, and the one that was asked for need not be the first.
    own = [entry for entry in entries if entry.get("uniprotAccession") == accession]
    others = [str(name) for entry in entries if (name := entry.get("uniprotAccession")) not in (accession, None)]
    if own:
        lines = [*_summary(own[0]), f"Source: {redact(options.alphafold_url)}/entry/{accession} (CC BY 4.0)"]
        lines += _listed("More models of it", [f"{one['modelEntityId']} {one.get('cifUrl', '')}" for one in own[1:]])
    else:
        lines = [f"The look-up worked: AlphaFold DB has no model for {accession}."]
        lines += [] if others else ["Check the accession. Very long proteins often have none."]
    return "\n".join(lines + _listed("Other isoforms with a model", list(dict.fromkeys(others))))


def _diagnose(response: Response) -> Fault | None:
    if response.status == 200 and isinstance(body := response.json(), dict) and body.get("error"):
        return Fault("request", response.detail())
    return None


def _summary(entry: Entry) -> list[str]:
    about = filter(None, map(entry.get, ("uniprotDescription", "gene", "organismScientificName")))
    lines = [", ".join(map(str, [entry["uniprotAccession"], *about]))]
    span = f", residues {entry['sequenceStart']}-{entry['sequenceEnd']}" if entry["sequenceEnd"] else ""
    lines.append(f"Predicted model {entry['modelEntityId']}{span}")
    if isinstance(mean := entry.get("globalMetricValue"), int | float):
        lines.append(f"Mean pLDDT: {mean:.1f} of 100")
    shares = [f"{entry[key]:.1%} {band}" for key, band in _BANDS.items() if isinstance(entry.get(key), int | float)]
    lines += _listed("Residues by pLDDT", shares)
    quoted = _FILES | {"sequence": "Sequence"}
    return lines + [f"{name}: {entry[key]}" for key, name in quoted.items() if entry.get(key)]


def _listed(heading: str, items: list[str]) -> list[str]:
    return [f"{heading}: {first_few(items, _MOST_OTHERS)}"] if items else []
