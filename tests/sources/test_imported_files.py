from ferrule.sources.imported_files import may_import

EVERY_BLOCK = """
class Tool:
    async def run(self, value):
        try:
            with value: import a
        except* OSError:
            for _ in value: pass
            else: import b
        else:
            while value: from c import name
        finally:
            match value:
                case 1 if (lambda: 1 if value else 2): from . import d
"""


def test_an_import_is_found_in_every_kind_of_block(tmp_path):
    for name in "abcde":
        (tmp_path / f"{name}.py").touch()
    (tmp_path / "tool.py").write_text(EVERY_BLOCK)

    assert {file.stem for file in may_import(tmp_path / "tool.py")} == set("abcd")
