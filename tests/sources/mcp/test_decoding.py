import codecs
import gzip
import json
import re

import httpx2
from hypothesis import given
from hypothesis import strategies as st

from ferrule.sources.mcp.decoding import ENCODING, mend_body
from tests.helpers import Reply

TEXTS = st.lists(st.sampled_from(["\\", "ud83d", "\ud83d", "\ude00", "😀", "é", "\n"])).map("".join)


@given(TEXTS, st.integers(1, 14))
def test_only_half_a_pair_is_replaced_however_the_bytes_arrive(text, size):
    data, decoder = json.dumps(text).encode(), codecs.getincrementaldecoder(ENCODING)()

    decoded = "".join(decoder.decode(data[at : at + size]) for at in range(0, len(data), size))

    assert json.loads(decoded) == re.sub("[\ud800-\udfff]", "\ufffd", json.loads(data))


async def test_a_compressed_body_is_mended_too(server):
    server.replies.append(Reply([gzip.compress(rb'"a\ud83d"')], headers={"Content-Encoding": "gzip"}))

    async with httpx2.AsyncClient(event_hooks={"response": [mend_body]}) as client:
        assert (await client.post(server.url, json={})).json() == "a\ufffd"
