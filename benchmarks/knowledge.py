"""How `ferrule kb add` grows from 1,000 documents to 10,000, and what a second run costs. Exits 1 on a miss.

The documents are seeded Markdown of about 900 words, with Zipf's frequencies; every tenth is Chinese. Times are CPU
seconds, the lowest of some rounds. Embeddings are off: they would slow the first run alone, and flatter both ratios.
"""

import os
import random
import resource
import subprocess
import sys
import tempfile
from itertools import accumulate
from pathlib import Path

FEW, MANY, ROUNDS = 1000, 10_000, 3
MOST_GROWTH, LEAST_SAVING = 12, 20

chance = random.Random(7)
ENGLISH = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(2, 9))) for _ in range(30_000)]
CHINESE = ["".join(chr(0x4E00 + chance.randrange(3000)) for _ in range(2)) for _ in ENGLISH]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(ENGLISH) + 1)))


def write_documents(folder: Path, count: int) -> None:
    def words(many: int, number: int) -> str:
        vocabulary, space = (ENGLISH, " ") if number % 10 else (CHINESE, "")
        return space.join(chance.choices(vocabulary, cum_weights=ZIPF, k=many))

    for number in range(count):
        path = folder / str(number // 100) / f"{number}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        sections = (f"## {words(3, number)}\n\n{words(75, number)}.\n\n{words(75, number)}.\n" for _ in range(6))
        path.write_text("\n".join(sections), encoding="utf-8")


def seconds(*arguments: object, expect: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "ferrule", "kb", *map(str, arguments)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if expect not in output:
        sys.exit(f"Expected {expect!r}, and got {output!r}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def first_run(folder: Path, count: int) -> float:
    times = (seconds("add", f"{folder.name}-{turn}", folder, expect=f" {count:,} added.") for turn in range(ROUNDS))
    return min(times)


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(FERRULE_HOME=f"{scratch}/home", FERRULE_EMBEDDINGS="off")
        first = {}
        for count in (1, FEW, MANY):
            write_documents(folder := Path(scratch, str(count)), count)
            first[count] = first_run(folder, count)
        second = min(seconds("add", f"{MANY}-0", folder, expect=f" {MANY:,} unchanged.") for _ in range(ROUNDS))
        search = min(seconds("search", f"{MANY}-0", *ENGLISH[:1000:200], expect="[5]") for _ in range(ROUNDS))
    # Start-up is taken off, or it would hide growth behind the smaller run.
    growth, saving = (first[MANY] - first[1]) / (first[FEW] - first[1]), first[MANY] / second
    for count, taken in first.items():
        print(f"first run of {count:>6,}  {taken:6.2f} s")
    print(f"second run of {MANY:,} {second:6.2f} s\none search           {search:6.2f} s")
    print(f"growth, with start-up: {first[MANY] / first[FEW]:.1f} times")
    print(f"growth, less start-up: {growth:.1f} times (at most {MOST_GROWTH})")
    print(f"second run, with start-up: 1/{saving:.0f} of the first (at most 1/{LEAST_SAVING})")
    return int(growth > MOST_GROWTH or saving < LEAST_SAVING)


if __name__ == "__main__":
    sys.exit(main())
