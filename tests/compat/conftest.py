from textwrap import dedent

import pytest


@pytest.fixture
def save(tmp_path):
    def save(name, *sources):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(map(dedent, sources)), encoding="utf-8")
        return path

    return save
