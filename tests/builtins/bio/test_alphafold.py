"""alphafold_fetch, and the agent that uses it."""

import json

import pytest

from ferrule.builtins import Surroundings
from ferrule.builtins.bio import BioStruct
from ferrule.support.home import home
from tests.builtins.replay import answer, replaying, result
from tests.helpers import calls, ferrule, outside_data, save, says

ENTRY = {"uniprotAccession": "P12345", "entryId": "AF-1", "cifUrl": "https://example.org/1.cif"}


async def fetch(accession, *replies):
    with replaying(*replies) as server:
        toolset = BioStruct(Surroundings({"alphafold_url": server.root}))
        return await result(toolset, "alphafold_fetch", uniprot_id=accession), [seen.path for seen in server.seen]


@pytest.mark.parametrize(
    "dropped",
    [("entryId", "uniprotSequence", "uniprotStart", "uniprotEnd"), ("modelEntityId", "sequence", "sequenceEnd")],
)
async def test_the_canonical_entry_is_read_under_old_and_new_names(dropped):
    entries = json.loads(outside_data("services/recorded/alphafold_P05067.json").read_bytes())
    found, _ = await fetch("P05067", answer([{k: v for k, v in one.items() if k not in dropped} for one in entries]))

    for words in ["AF-P05067-F1, residues 1-770", "67.4 of 100", "35.7% very low", "Sequence: MLPG", "P05067-10, "]:
        assert words in found.text
    assert "CIF: https://alphafold.ebi.ac.uk/files/AF-P05067-F1-model_v6.cif" in found.text


async def test_a_sparse_entry_behind_an_isoform():
    found, paths = await fetch(" p12345 ", answer([{"uniprotAccession": "P12345-2"}, ENTRY]))

    assert paths == ["/api/prediction/P12345"]
    assert found.text.startswith("P12345\nPredicted model AF-1\nCIF: https://example.org/1.cif\nSource: ")


@pytest.mark.parametrize(
    ("replies", "ok", "words"),
    [
        ([answer({}, 404)], True, "has no model"),
        ([answer([])], True, "has no model"),
        ([answer([{"uniprotAccession": "P12345-2"}])], True, "no model for P12345.\nOther isoforms"),
        ([answer("<title>Not Found</title>", 404)], False, "tools.bio_struct"),
        ([answer({"error": "Invalid identifier"}, 400)], False, "Invalid identifier"),
        ([answer({"error": "Invalid identifier"})], False, "Invalid identifier"),
        ([answer("", 429, retry_after="99")], False, "99 s"),
        ([answer("", 429, retry_after="0"), answer([ENTRY])], True, "AF-1"),
    ],
)
async def test_no_model_is_told_from_failure(replies, ok, words):
    found, _ = await fetch("P12345", *replies)
    assert found.ok == ok and words in found.text


@pytest.mark.parametrize("accession", ["TP53", "A4_HUMAN", "P12345/../x"])
async def test_what_is_no_accession_is_not_sent(accession):
    found, paths = await fetch(accession)
    assert not found.ok and not paths


def test_the_structure_explorer_has_its_skill_and_tools(server, tmp_path):
    server.replies += [calls("skill", name="alphafold-fetch"), calls("alphafold_fetch", uniprot_id="P12345"), says("A")]
    with replaying(answer([ENTRY])) as alphafold:
        save(home() / "config.yaml", f"tools: {{bio_struct: {{alphafold_url: '{alphafold.root}'}}}}")
        done = ferrule("run", "Go.", "-a", "structure_explorer", "-m", "openai:m", cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    skill, entry = (message["content"] for message in server.bodies[-1]["messages"] if message["role"] == "tool")
    assert "# Fetch a predicted structure" in skill and "AF-1" in entry
