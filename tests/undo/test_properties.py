"""Random file operations through the tools and the shell, which are then undone and redone."""

import random
import shlex

import pytest

from ferrule.testing import call
from tests.undo.conftest import tree

NAMES = ["a", "b", "c d", "é", "-x", ".hidden", "new\nline"]


def some_path(chance):
    return "./" + "/".join(chance.choices(NAMES[: chance.choice([2, 3, 7])], k=chance.randint(1, 3)))


def some_command(chance):
    one, other = (shlex.quote(some_path(chance)) for _ in range(2))
    return chance.choice(
        [
            f"mkdir -p {one}",
            f'mkdir -p "$(dirname {one})" && echo {chance.random()} > {one}',
            f"head -c {chance.randint(0, 3000)} /dev/urandom >> {one}",
            f"rm -rf {one}",
            f"rm -rf {one} && touch {one}",
            f"mv -f {one} {other}",
            f"cp -a {one} {other}",
            f"ln -sfn {chance.choice(['a', 'b/a', 'nowhere'])} {one}",
            f"chmod {chance.choice(['700', '755', '750'])} {one}",
            f"sed -i s/0/1/ {one}",
            f"printf x > {one}$'\\xff'",
        ]
    )


def some_step(chance):
    path = some_path(chance)
    return chance.choice(
        [
            call("write_file", path=path, content=f"{chance.random()}\r\n"),
            call("edit_file", path=path, old_text="0", new_text="zero", replace_all=True),
            *[" ; ".join(some_command(chance) for _ in range(8))] * 2,
        ]
    )


async def undo_and_redo_each_turn(work, seed):
    chance, states = random.Random(seed), [tree(work.folder)]
    for _ in range(4):
        await work.turn(*(some_step(chance) for _ in range(3)))
        if (now := tree(work.folder)) != states[-1]:
            states.append(now)

    assert len(states) > 2
    for earlier in states[-2::-1]:
        assert work.history.restore().left == {}
        assert tree(work.folder) == earlier
    for later in states[1:]:
        assert work.history.restore(redo=True).left == {}
        assert tree(work.folder) == later


@pytest.mark.parametrize("seed", range(3))
async def test_each_turn_is_undone_and_redone_byte_for_byte(work, seed):
    await undo_and_redo_each_turn(work, seed)


@pytest.mark.real_program
@pytest.mark.parametrize("seed", range(100, 106))
async def test_the_same_in_the_sandbox(confined, seed):
    await undo_and_redo_each_turn(confined, seed)
