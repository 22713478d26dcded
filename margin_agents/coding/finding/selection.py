"""Fill a stated size with the best files, whole or in part, one of the tests, and a map of the rest."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from margin_agents.coding.edits.applying import with_lf
from margin_agents.coding.finding.history import Commit
from margin_agents.coding.finding.query import Query
from margin_agents.coding.finding.ranking import Ranking, declared_in
from margin_agents.coding.finding.roles import TEST_NAME, role_of, subject_of

DEFAULT_SIZE = 40_000
"""So many characters make about 10,000 tokens."""
MAP_SHARE, EXAMPLE_SHARE = 1 / 8, 1 / 20
WORTH_SENDING = 0.15
"""A file needs this share of the best score, unless all of the project's code fits."""
SMALLEST_PART, LONGEST_FILE, LONGEST_PASSAGE, OUTLINED = 1500, 1_000_000, 40, 15


class Part(NamedTuple):
    """A part is what is sent of one file."""

    path: str
    passages: list[tuple[int, str]]
    """Each has the number of its first line."""
    is_whole: bool

    @property
    def size(self) -> int:
        return sum(len(text) for _, text in self.passages)


def sendable(contents: Mapping[str, bytes], named: Collection[str] = ()) -> dict[str, str]:
    """Keep the text that people wrote. Hidden files and data are sent only if the user names them."""
    texts = {}
    for path, content in contents.items():
        lines = content.count(b"\n") or content.count(b"\r")
        is_written = len(content) < min(LONGEST_FILE, 300 * (lines + 10))
        if (
            path.isprintable()
            and b"\0" not in content
            and (path in named or (is_written and role_of(path) != "data"))
        ):
            try:
                texts[path] = with_lf(content.decode("utf-8-sig"))
            except UnicodeError:
                continue
    return texts


class Selection:
    """The `named` files come first. The parts, the example and the map have at most `size` characters."""

    def __init__(
        self,
        report: str,
        texts: Mapping[str, str],
        size: int = DEFAULT_SIZE,
        named: Sequence[str] = (),
        history: Sequence[Commit] = (),
    ) -> None:
        self.texts, self.size, self._report = texts, size, report
        self._ranking = ranking = Ranking(Query(report), texts, history)
        ranked = ranking.best_first()
        code = [path for path in ranked if ranking.roles[path] != "test" and path not in named]
        self.example = self._example([path for path in ranked if path not in named], [*named, *code])
        """This is the beginning of a test, which shows how the project's tests are written."""
        room = size - int(size * MAP_SHARE) - (self.example.size if self.example else 0)
        self.parts = self._shared_out(named, room, ranking)
        self.parts += self._best(code, room - sum(part.size for part in self.parts))
        sent = {part.path for part in self.parts}
        self.map = self._map([path for path in code if path not in sent], int(size * MAP_SHARE))

    def on_request(self, paths: Sequence[str], request: str) -> list[Part]:
        """Give half as much again. What the model said when it asked helps to find the passages."""
        texts = {path: self.texts[path] for path in paths}
        ranking = Ranking(Query(f"{request}\n{self._report}"), texts)
        return self._shared_out(list(texts), self.size // 2, ranking)

    def _shared_out(self, paths: Sequence[str], room: int, ranking: Ranking) -> list[Part]:
        """Each gets an equal share of the room, and what a short file leaves goes to the longer ones."""
        parts = {}
        for done, path in enumerate(sorted(paths, key=lambda path: len(self.texts[path]))):
            parts[path] = _part(path, self.texts[path], room // (len(paths) - done), ranking)
            room -= parts[path].size
        return [parts[path] for path in paths if parts[path].passages]

    def _best(self, code: list[str], room: int) -> list[Part]:
        """The best file may take a quarter of the room, and each further one a seventh of what is left."""
        ranking, parts = self._ranking, list[Part]()
        bar = WORTH_SENDING * max((ranking.scores[path] for path in code), default=0)
        wanted = [path for path in code if ranking.scores[path] > bar]
        small = [path for path in code if ranking.roles[path] == "source" or path in wanted[:10]]
        if len(small) <= 20 and sum(len(self.texts[path]) for path in small) <= room:
            return [Part(path, [(1, self.texts[path])], True) for path in small if self.texts[path].strip()]
        for place, path in enumerate(wanted[:20]):
            share = max(room // min(7 if parts else 4, len(wanted) - place), min(SMALLEST_PART, room))
            part = _part(path, self.texts[path], share, ranking)
            if part.size and (part.is_whole or share >= SMALLEST_PART or not parts):
                parts.append(part)
                room -= part.size
        return parts

    def _example(self, ranked: list[str], code: list[str]) -> Part | None:
        """A test in the language of the best file is preferred, and then one that is named after it."""
        suffix, subject = (code[0].rpartition(".")[2], subject_of(code[0])) if code else ("", "")
        tests = [path for path in ranked if self._ranking.roles[path] == "test" and self.texts[path].strip()]
        if not tests:
            return None
        path = max(
            tests,
            key=lambda path: (
                path.endswith(f".{suffix}"),
                bool(TEST_NAME.search(path)),
                subject_of(path) == subject,
            ),
        )
        text, room = self.texts[path], max(int(self.size * EXAMPLE_SHARE), min(600, self.size // 5))
        beginning = text if len(text) <= room else text[: text.rfind("\n", 0, room) + 1]
        return Part(path, [(1, beginning)], beginning == text) if beginning else None

    def _map(self, paths: list[str], room: int) -> str:
        """List the next files with what they define, then bare paths, and count the others by folder."""
        lines, left = [], room * 7 // 8
        for place, path in enumerate(paths):
            names = ", ".join(declared_in(self.texts[path])[:6]) if place < OUTLINED else ""
            line = f"{path}: {names}" if names else path
            if (left := left - len(line) - 1) < 0:
                break
            lines.append(line)
        folders = Counter(path.rpartition("/")[0] or "." for path in paths[len(lines) :])
        lines += [f"{folder}/ has {count} more" for folder, count in folders.most_common()]
        text = "\n".join([*lines, ""])
        return text[: text.rfind("\n", 0, room) + 1].rstrip()


def _part(path: str, text: str, room: int, ranking: Ranking) -> Part:
    """Take a file that fits whole. Of a longer one, take the passages that the report bears on most."""
    if len(text) <= room:
        return Part(path, [(1, text)], True)
    lines = re.findall(r".*\n|.+", text)
    spans = list(_passages(lines))
    passages = ["".join(lines[span.start : span.stop]) for span in spans]
    declared = list(map(declared_in, passages))

    def merit(place: int) -> tuple[bool, float]:
        names = declared[place]
        worth = ranking.worth(passages[place]) + ranking.worth(" ".join(names))
        worth += 3 * ranking.worth(" ".join(ranking.query.words.keys() & names))
        return any(line - 1 in spans[place] for line in ranking.lines.get(path, ())), worth

    merits = list(map(merit, range(len(spans))))
    # A long function goes on in the next passage, and the first has the imports.
    for place in range(1, len(spans)):
        if not declared[place]:
            merits[place] = merits[place][0], max(merits[place][1], 0.8 * merits[place - 1][1])
    merits[0] = merits[0][0], max(merits[0][1], 0.5 * max(worth for _, worth in merits))
    taken = set()
    for place in sorted(range(len(spans)), key=merits.__getitem__, reverse=True):
        if len(passages[place]) <= room:
            taken.add(place)
            room -= len(passages[place])
    runs = (list(run) for is_taken, run in groupby(range(len(spans)), taken.__contains__) if is_taken)
    return Part(path, [(spans[run[0]].start + 1, "".join(passages[n] for n in run)) for run in runs], False)


def _passages(lines: list[str]) -> Iterator[range]:
    """A passage begins after an empty line, with a definition. A long one is cut into even pieces."""
    starts = [
        number
        for number in range(1, len(lines))
        if not lines[number - 1].strip()
        and lines[number].strip()
        and (
            lines[number].lstrip().startswith(("@", "/*")) or declared_in("".join(lines[number : number + 2]))
        )
    ]
    for start, end in pairwise([0, *starts, len(lines)]):
        pieces = -((start - end) // LONGEST_PASSAGE)
        edges = [start + (end - start) * piece // pieces for piece in range(pieces + 1)]
        yield from (range(*pair) for pair in pairwise(edges))
