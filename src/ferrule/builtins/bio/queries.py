"""Check a sequence, and choose the BLAST program and database for it, before NCBI spends minutes on it."""

from __future__ import annotations

import re
from typing import NamedTuple

from ferrule.errors import ToolError

PROTEIN, DNA = "protein", "nucleotide"
DATABASES = {"nr": PROTEIN, "nt": DNA, "core_nt": DNA, "swissprot": PROTEIN}
PROGRAMS = {
    "blastp": (PROTEIN, PROTEIN),
    "blastn": (DNA, DNA),
    "blastx": (DNA, PROTEIN),
    "tblastn": (PROTEIN, DNA),
    "tblastx": (DNA, DNA),
}
"""What each takes, and what it searches."""
_ACCESSION = re.compile(r"[A-Z]{1,6}_?[A-Z]{0,6}[0-9][A-Z0-9]{3,12}(\.[0-9]+)?")


class Query(NamedTuple):
    program: str
    database: str
    text: str


def prepare(sequence: str, program: str, database: str) -> Query:
    text, kind = _read(sequence)
    if not program:
        if not (kind := kind or DATABASES.get(database)):
            raise ToolError("An accession does not show its kind. Give database too: nr for protein, nt for DNA.")
        program = next(name for name, kinds in PROGRAMS.items() if kinds == (kind, DATABASES.get(database, kind)))
    takes, searches = PROGRAMS[program]
    if kind == PROTEIN and takes == DNA:  # the reverse may be right: ACGT are amino acids too
        raise ToolError(f"{program} takes DNA, and this is a protein. Leave program out.")
    fitting = [name for name, holds in DATABASES.items() if holds == searches]
    if database and database not in fitting:
        raise ToolError(f"{program} searches {searches} databases. Give {' or '.join(fitting)}, or leave program out.")
    return Query(program, database or fitting[0], text)


def _read(sequence: str) -> tuple[str, str | None]:
    """The bare letters and their kind. An accession has no kind."""
    lines = [line.strip() for line in sequence.removeprefix("\ufeff").upper().splitlines()]
    if sum(line.startswith(">") for line in lines) > 1:
        raise ToolError("That is several FASTA records. Give one sequence in each call.")
    body = " ".join(line for line in lines if not line.startswith((">", ";"))).strip()
    if _ACCESSION.fullmatch(body):
        return body, None
    letters = re.sub(r"[\s0-9-]", "", body)  # GenBank's numbers and an alignment's gaps
    if stray := re.search("[^A-Z*]", letters):
        raise ToolError(f"The sequence holds {stray[0]!r}. Give its one-letter codes themselves, not a file's name.")
    if not letters:
        raise ToolError("Give a sequence to start a search, or the request_id of an earlier one.")
    is_dna = not re.search("[EFIJLOPQZ*]", letters) and sum(map(letters.count, "ACGTUN")) >= 0.75 * len(letters)
    return letters, DNA if is_dna else PROTEIN
