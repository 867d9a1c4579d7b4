"""seq_blast. The status pages are model-written from NCBI's description."""

import os
import random
import shutil
import subprocess
import time
from itertools import pairwise
from urllib.parse import parse_qsl

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule import ConfigError, ToolError
from ferrule.builtins import Surroundings
from ferrule.builtins.bio import BioStruct
from ferrule.builtins.bio.queries import prepare
from ferrule.testing import call
from tests.builtins.replay import answer, recorded, replaying, results
from tests.helpers import unavailable

PROTEIN = "MLPGLALLLLAAWTARALEV"
START, RESUME = call("seq_blast", sequence=PROTEIN), call("seq_blast", request_id="R1")


def info(text):
    return answer(f"?RID=OTHER QBlastInfoBegin QBlastInfoEnd <!--QBlastInfoBegin\n {text}\nQBlastInfoEnd-->")


def report(inside):
    search = f"<Search><query-len>20</query-len>{inside}</Search>"
    return answer(f'<BlastXML2 xmlns="http://www.ncbi.nlm.nih.gov"><program>blastp</program>{search}</BlastXML2>')


ACCEPTED, WAITING, READY = info("RID = R1\n RTOE = 25"), info("Status=WAITING"), info("Status=READY")
NO_HITS = report("<message>No hits found</message>")
ONE_HIT = report(
    "<hits><Hit><HitDescr><accession>P1</accession><title>A</title><sciname>Mus</sciname></HitDescr><HitDescr/>"
    "<hsps><Hsp><bit-score>40</bit-score><evalue>1e-9</evalue><identity>9</identity><align-len>10</align-len>"
    "<query-from>1</query-from><query-to>10</query-to><hit-from>3</hit-from><hit-to>12</hit-to></Hsp></hsps></Hit></hits>"
)


@pytest.fixture
def ncbi():
    with replaying() as server:
        yield server


def toolset(server, **settings):
    return BioStruct(Surroundings({"blast_url": server.root, "blast_interval": 0, "blast_poll": 0.01} | settings))


def puts(server):
    return [dict(parse_qsl(seen.body.decode())) for seen in server.seen if seen.method == "POST"]


async def test_the_id_comes_at_once_and_another_session_resumes_with_it(ncbi):
    ncbi.replies += [ACCEPTED, WAITING, WAITING, READY, ONE_HIT]
    [started] = await results(toolset(ncbi, email="me@example.org"), START)
    assert 'request_id="R1"' in started.text and "25 s" in started.text
    assert [seen.query for seen in ncbi.seen] == [{"tool": "ferrule", "email": "me@example.org"}]
    [early] = await results(toolset(ncbi, blast_wait=0), RESUME)
    [done] = await results(toolset(ncbi), RESUME)

    assert early.ok and "still running" in early.text and 'request_id="R1"' in early.text
    assert "1. P1 A [Mus] (+1 identical)\n   E=1e-09, 40 bits, identity 90.0%, query 1-10 (50%), hit 3-12" in done.text
    assert puts(ncbi) == [{"CMD": "Put", "PROGRAM": "blastp", "DATABASE": "nr", "QUERY": PROTEIN, "HITLIST_SIZE": "10"}]


async def test_the_same_search_is_submitted_once_unless_it_has_expired(ncbi):
    ncbi.replies += [ACCEPTED, READY, NO_HITS, info("Status=UNKNOWN"), ACCEPTED]
    as_fasta = call("seq_blast", sequence=f">x\n{PROTEIN.lower()}")
    *_, again, expired, fresh = await results(toolset(ncbi), [START, as_fasta], as_fasta, START, START)

    assert "found no similar" in again.text and "expired" in expired.text and "Started" in fresh.text
    assert len(puts(ncbi)) == 2


async def test_requests_and_polls_keep_their_distance(ncbi):
    replies, times = [ACCEPTED, WAITING, READY, NO_HITS], []
    ncbi.fallback = lambda _: times.append(time.monotonic()) or replies.pop(0)
    await results(toolset(ncbi, blast_poll=0.1), START, RESUME)
    assert all(later - earlier >= 0.1 for earlier, later in pairwise(times[:3])) and not replies

    replies += [READY, NO_HITS]
    began = time.monotonic()
    await results(toolset(ncbi, blast_interval=0.2), call("seq_blast", request_id="R2"))
    assert times[-1] - began >= 0.2


@pytest.mark.parametrize("settings", [{"blast_interval": 9}, {"blast_poll": 59}])
def test_ncbis_own_pace_cannot_be_raised(settings):
    with pytest.raises(ConfigError, match="at least 10"):
        BioStruct(Surroundings(settings))


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (answer("<p>Message ID#24 Error: Failed to read the query</p>QBlastInfoBegin\nRID =\nRTOE = \n"), "to read"),
        (answer("<html>Welcome</html>"), "no request id"),
        (answer("", 503, retry_after="0"), "ask the user"),
        (answer("", 429, retry_after="0"), "later"),
    ],
)
async def test_a_refused_put_is_not_repeated(ncbi, reply, words):
    ncbi.replies.append(reply)
    [refused] = await results(toolset(ncbi), START)
    assert not refused.ok and words in refused.text and len(ncbi.seen) == 1


@pytest.mark.parametrize(
    ("replies", "words"),
    [
        ([info("Status=FAILED")], "R1 failed"),
        ([answer("", 429, retry_after="0")], "its request_id is R1"),
        ([answer("<html>Maintenance</html>")], "its request_id is R1"),
        ([READY, WAITING], "not a BLAST report"),
        ([READY, report("<message>CPU usage limit was exceeded</message>")], "BLAST says: CPU usage"),
    ],
)
async def test_a_failed_search_is_not_called_empty(ncbi, replies, words):
    ncbi.replies += replies
    [outcome] = await results(toolset(ncbi), RESUME)
    assert words in outcome.text and "no similar" not in outcome.text and len(ncbi.seen) == len(replies)


@pytest.mark.parametrize(
    ("name", "words"),
    [("blastn", "identity 88.2%, query 134-166 (12%), hit 101449177-101449144 on the minus strand"), ("blastp", "2. ")],
)
async def test_recorded_reports(ncbi, name, words):
    ncbi.replies += [READY, recorded(f"blast_{name}_xml2.xml")]
    [done] = await results(toolset(ncbi), call("seq_blast", request_id="R1", max_hits=2))
    assert done.text.startswith(f"{name} against") and words in done.text and "\n3. " not in done.text


@pytest.mark.parametrize(
    ("given", "query"),
    [
        (("\ufeff>a b\r\nacgt\r\n\r\nAC-GN\r\n", "", ""), ("blastn", "nt", "ACGTACGN")),
        (("1 acgt acgt\n9 ac", "", "nr"), ("blastx", "nr", "ACGTACGTAC")),
        ((PROTEIN, "", "core_nt"), ("tblastn", "core_nt", PROTEIN)),
        (("GATTACA", "blastp", ""), ("blastp", "nr", "GATTACA")),
        (("np_000475.1", "", "swissprot"), ("blastp", "swissprot", "NP_000475.1")),
    ],
)
def test_the_program_fits_the_sequence(given, query):
    assert prepare(*given) == query


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ((">a\nAC\n>b\nGT", "", ""), "several"),
        (("seq.fasta", "", ""), "file's name"),
        (("", "", ""), "Give a sequence"),
        (("P05067", "", ""), "Give database"),
        ((PROTEIN, "blastn", ""), "is a protein"),
        ((PROTEIN, "blastp", "nt"), "nr or swissprot"),
    ],
)
def test_a_search_that_cannot_work_is_refused(given, words):
    with pytest.raises(ToolError, match=words):
        prepare(*given)


@given(st.lists(st.text("ACDEFGHIKLMNPQRSTVWY", min_size=1), min_size=1), st.sampled_from(["\n", "\r\n", " \n\n"]))
def test_layout_does_not_change_a_query(lines, end):
    assert prepare(end.join([">name", *lines]).lower(), "", "") == prepare("".join(lines), "", "")


@pytest.mark.real_program
@pytest.mark.parametrize("kind", ["prot", "nucl"])
async def test_against_real_blast(ncbi, tmp_path, kind):
    if not shutil.which("makeblastdb"):
        unavailable("needs ncbi-blast+")

    def run(*command, text):
        environment = os.environ | {"BLAST_USAGE_REPORT": "false"}
        done = subprocess.run(command, input=text.encode(), env=environment, cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def stand_in(path):
        if "XML2_S" not in path:
            return READY if "SearchInfo" in path else info(f"RID = R{len(puts(ncbi))}")
        put = puts(ncbi)[-1]
        return answer(run(put["PROGRAM"], "-db", put["DATABASE"], "-outfmt", "16", text=put["QUERY"]))

    letters, database = ("ACGT", "nt") if kind == "nucl" else ("ACDEFGHIKLMNPQRSTVWY", "nr")
    known = "".join(random.Random(1).choices(letters, k=200))
    options = "-dbtype", kind, "-out", database, "-title", database, "-parse_seqids"
    run("makeblastdb", *options, text=f">known A test\n{known}")
    part = known[50:150] if kind == "prot" else known[50:150][::-1].translate(str.maketrans("ACGT", "TGCA"))
    ncbi.fallback = stand_in
    steps = [call("seq_blast", sequence=part), RESUME, call("seq_blast", sequence=part[0] * 3)]
    _, hit, _, none = await results(toolset(ncbi), *steps, call("seq_blast", request_id="R2"))

    place = "51-150" if kind == "prot" else "150-51 on the minus strand"
    assert "1. known A test" in hit.text and f"identity 100.0%, query 1-100 (100%), hit {place}" in hit.text
    assert none.ok and "1. " not in none.text
