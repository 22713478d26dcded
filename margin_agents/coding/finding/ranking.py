"""Rank a project's files by a report: BM25 over all of them, and then a closer look at the best."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain, takewhile
from pathlib import PurePosixPath

from margin_agents.coding.edits.outline import DECLARATION
from margin_agents.coding.finding.counting import TermCounter
from margin_agents.coding.finding.history import Commit
from margin_agents.coding.finding.query import Query, terms_of
from margin_agents.coding.finding.roles import Role, role_of, subject_of

SATURATION, LENGTH_EFFECT = 1.2, 0.75
"""These are BM25's usual k1 and b (Robertson and Zaragoza 2009)."""
LOOKED_AT = 50
HALF_LIFE = 10
"""A change counts for half after so many further commits."""
PRIORS: dict[Role, float] = {"source": 1, "test": 1, "aside": 0.5, "settings": 0.5, "prose": 0.3, "data": 0}
"""Tests are only ever compared with each other."""

_BARELY_INDENTED = re.compile(r"\n[ \t]{0,4}[\w#]")


class Ranking:
    """`texts` are by path from the root."""

    def __init__(self, query: Query, texts: Mapping[str, str], history: Sequence[Commit] = ()) -> None:
        self.query, self._texts = query, texts
        self.roles = {path: role_of(path) for path in texts}
        self.weights: dict[str, float] = {}
        """A term of the report is worth more if few files have it."""
        self.lines: dict[str, list[int]] = {}
        """These are the files that the report points at, with the lines that it gives."""
        self.scores = self._by_words()
        self._add_names_and_phrases()
        self._add_tests()
        self._add_history(history)
        self._add_places()

    def best_first(self) -> list[str]:
        return sorted(self.scores, key=lambda path: (-self.scores[path], -PRIORS[self.roles[path]], path))

    def worth(self, text: str) -> float:
        """Add up the report's terms that are in a short text."""
        terms = chain.from_iterable(map(terms_of, set(re.findall(r"\w+", text))))
        return math.fsum(self.weights[term] for term in self.weights.keys() & terms)

    def _by_words(self) -> dict[str, float]:
        counter = TermCounter(self.query)
        counts = {path: counter.count(f"{path} {text}") for path, text in self._texts.items()}
        files_with = Counter(term for own in counts.values() for term in own)
        for term, weight in self.query.weights.items():
            rarity = (len(counts) - files_with[term] + 0.5) / (files_with[term] + 0.5)
            self.weights[term] = weight * math.log1p(rarity)
        usual = sum(map(len, self._texts.values())) / max(len(counts), 1) or 1
        scores, worth = {}, cache(self.worth)
        for path, own in counts.items():
            damping = SATURATION * (1 - LENGTH_EFFECT + LENGTH_EFFECT * len(self._texts[path]) / usual)
            score = sum(self.weights[term] * n * (SATURATION + 1) / (n + damping) for term, n in own.items())
            folder, _, name = path.rpartition("/")
            score = score + 2 * worth(name.partition(".")[0]) + worth(folder)
            scores[path] = score * PRIORS[self.roles[path]]
        return scores

    def _add_names_and_phrases(self) -> None:
        """The file that defines a name or raises a message matters more than the many that use it."""
        best = self.best_first()
        code = [path for path in best if self.roles[path] != "test"]
        definers = defaultdict(list)
        for path in code[:LOOKED_AT]:
            names = declared_in(self._texts[path])
            self.scores[path] += 0.5 * self.worth(" ".join(names)) * PRIORS[self.roles[path]]
            for name in self.query.words.keys() & names:
                definers[name].append(path)
        evidence = [(paths, 2 * self.worth(name)) for name, paths in definers.items()]
        for phrase in self.query.phrases:
            evidence.append(([path for path in code if phrase in self._texts[path]], 2 * self.worth(phrase)))
        for paths, worth in evidence:
            for path in paths:
                self.scores[path] += worth / len(paths) * PRIORS[self.roles[path]]

    def _add_tests(self) -> None:
        """Tests speak of behaviour, as reports do, so each lends to the file that it is named after."""
        lent: dict[str, float] = defaultdict(float)
        subjects = {path: subject_of(path) for path in self.scores}
        for path, subject in subjects.items():
            if self.roles[path] == "test":
                lent[subject] = max(lent[subject], self.scores[path])
        for path, subject in subjects.items():
            if self.roles[path] == "source":
                self.scores[path] += 0.2 * lent[subject]

    def _add_history(self, history: Sequence[Commit]) -> None:
        """Raise what changed of late, and what like commits changed. A large commit says little of each."""
        recent, alike = defaultdict[str, float](float), defaultdict[str, float](float)
        for age, commit in enumerate(history):
            paths = [path for path in commit.paths if self.roles.get(path) == "source"]
            worth = self.worth(commit.message)
            for path in paths:
                recent[path] += 0.5 ** (age / HALF_LIFE) / math.sqrt(len(paths))
                alike[path] = max(alike[path], worth / math.sqrt(len(paths)))
        for path, lately in recent.items():
            self.scores[path] = (self.scores[path] + alike[path]) * (1 + min(lately, 1) / 2)

    def _add_places(self) -> None:
        """A traceback's paths are from another machine, so the files with the longest common ending count."""
        by_name, top = defaultdict(list), max([1, *self.scores.values()])
        for path in self._texts:
            by_name[path.rpartition("/")[2]].append(path)
        for place, lines in self.query.places.items():
            shared = {path: _common_ending(path, place) for path in by_name[place.rpartition("/")[2]]}
            longest = max(shared.values(), default=0)
            meant = [path for path, length in shared.items() if length == longest]
            for path in meant:
                # With only its name in common, it may as well be another library's file.
                is_sure = longest > 1 or "/" not in place or "/" not in path
                self.scores[path] += top / len(meant) * (1 if is_sure else 0.2) * PRIORS[self.roles[path]]
                self.lines.setdefault(path, []).extend(lines)


def declared_in(text: str) -> list[str]:
    starts = (line.start() for line in _BARELY_INDENTED.finditer(f"\n{text}"))
    declarations = filter(None, (DECLARATION.match(text, start) for start in starts))
    return list(dict.fromkeys(found[found.lastindex or 0] for found in declarations))


def _common_ending(first: str, second: str) -> int:
    pairs = zip(reversed(PurePosixPath(first).parts), reversed(PurePosixPath(second).parts), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
