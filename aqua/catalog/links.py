"""Finding the many-to-one joins of a warehouse that declares few or none.

A guess is only ever a choice of what to store: a query uses a stored join when it spells out that
very join, and the key is verified on every row first. A wrong guess wastes space and no more.
"""

from collections.abc import Iterator
from functools import cache, cached_property

from sqlglot import exp

from aqua import trees
from aqua.catalog.model import SMALL_TABLE_ROWS
from aqua.catalog.survey import Survey
from aqua.warehouse.model import Family, Field, Link, TableName

KEY_WORDS = ("id", "key", "sk", "fk", "pk", "no", "code")
_LEAST_MATCHED = 0.5
_LEAST_CODES = 3  # fewer different values than this can match a key by chance


def comparable(one: Field, other: Field) -> bool:
    """Whether comparing the two converts neither in a way that could merge different values."""
    same = one.type == other.type or one.family is other.family is Family.INTEGER
    return same and Family.OTHER not in (one.family, other.family)


class LinkFinder:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._warehouse = survey.warehouse
        self._links: dict[TableName, list[Link]] = {}
        self._stems = cache(lambda table: _stems(self._warehouse.fields(table)))

    def links(self, table: TableName) -> list[Link]:
        """The joins from a table: declared ones, then those its names and its values suggest."""
        if table not in self._links:
            found = [
                link for link in self._warehouse.declared_links(table) if self._fits(table, link)
            ]
            for link in (*self._by_name(table), *self._by_value(table)):
                taken = any(link[:2] == other[:2] for other in found)
                if not taken and self._fits(table, link) and self._mostly_matches(table, link):
                    found.append(link)
            self._links[table] = found
        return self._links[table]

    def main(self, table: TableName) -> Link | None:
        """Its join on one column to the largest other table, unless that is small."""
        single = [link for link in self.links(table) if len(link.columns) == 1]
        link = max(single, key=lambda link: self._survey.rows(link.target), default=None)
        return link if link and self._survey.rows(link.target) > SMALL_TABLE_ROWS else None

    def _by_name(self, table: TableName) -> Iterator[Link]:
        columns = self._survey.glimpse(table).columns
        stems = {name: stem for name, stem in self._stems(table).items() if columns[name].keylike}
        for target in self._survey.tables:
            if target == table or self._survey.rows(target) > self._survey.rows(table):
                continue
            pairs = [
                (column, key)
                for column, stem in stems.items()
                for key, key_stem in self._stems(target).items()
                if _refers(stem, target.name, key_stem)
            ]
            if pairs:
                yield from self._to_keys(target, pairs)

    def _to_keys(self, target: TableName, pairs: list[tuple[str, str]]) -> Iterator[Link]:
        """Links for those pairs of columns that meet a key, alone or else all together."""
        glimpse = self._survey.glimpse(target)
        singles = [
            Link((column,), target, (key,)) for column, key in pairs if key in glimpse.unique
        ]
        yield from singles
        together = {key: column for column, key in pairs if glimpse.columns[key].keylike}
        key = tuple(together)
        if not singles and 1 < len(key) <= 3:
            unique = self._survey.combinations(target, key) == glimpse.rows
            if unique:
                self._survey.suspected_keys.setdefault(target, set()).add(key)
                yield Link(tuple(together.values()), target, key)

    def _by_value(self, table: TableName) -> Iterator[Link]:
        """Codes, such as an airport's, are their own evidence. Integers would match anything."""
        glimpse = self._survey.glimpse(table)
        for name, seen in glimpse.columns.items():
            coded = seen.field.family is Family.TEXT and seen.keylike
            if coded and seen.distinct >= _LEAST_CODES and self._codes is not None:
                codes, owners = self._codes
                values = trees.select([trees.column(name)], glimpse.source)
                known = exp.In(this=trees.column("code"), query=exp.Subquery(this=values))
                owner = trees.column("owner")
                hits = trees.select([owner, trees.count()], codes, where=[known], group_by=[owner])
                for number, matched in sorted(self._warehouse.query(hits)):
                    target, key = owners[number]
                    if target != table and matched >= _LEAST_CODES:
                        yield Link((name,), target, (key,))

    @cached_property
    def _codes(self) -> tuple[exp.Table, list[tuple[TableName, str]]] | None:
        """The text keys of all small tables in one, so that a column is looked up only once."""
        owners = [
            (table, key)
            for table in self._survey.tables
            if self._survey.rows(table) <= SMALL_TABLE_ROWS
            for key in self._survey.glimpse(table).unique
            if self._survey.glimpse(table).columns[key].field.family is Family.TEXT
        ]
        parts: list[exp.Query] = [
            trees.select(
                [
                    trees.named(trees.integer(number), "owner"),
                    trees.named(trees.column(key), "code"),
                ],
                self._warehouse.table(table),
            )
            for number, (table, key) in enumerate(owners)
        ]
        return (self._warehouse.scratch(_united(parts)), owners) if parts else None

    def _fits(self, table: TableName, link: Link) -> bool:
        own = {field.name: field for field in self._warehouse.fields(table)}
        other = {field.name: field for field in self._warehouse.fields(link.target)}
        pairs = zip(link.columns, link.key, strict=True)
        return all(comparable(own[column], other[key]) for column, key in pairs)

    def _mostly_matches(self, table: TableName, link: Link) -> bool:
        glimpse = self._survey.glimpse(table)
        partners = trees.select(
            [trees.integer(1)],
            trees.source(self._warehouse.table(link.target), "target"),
            where=[join_condition(link, "own", "target")],
        )
        matched = trees.select(
            [trees.integer(1)],
            trees.source(glimpse.source, "own"),
            where=[exp.Exists(this=partners)],
        )
        present = min(glimpse.columns[name].values for name in link.columns)
        return self._warehouse.count(matched) >= _LEAST_MATCHED * present


def join_condition(link: Link, own: str, target: str) -> exp.Expr:
    return trees.all_of(
        trees.column(column, own).eq(trees.column(key, target))
        for column, key in zip(link.columns, link.key, strict=True)
    )


def _united(parts: list[exp.Query]) -> exp.Query:
    """In halves, so that many nest no deeper than they must."""
    if half := len(parts) // 2:
        sides = (_united(some).subquery() for some in (parts[:half], parts[half:]))
        return exp.union(*sides, distinct=False)
    return parts[0]


def _stems(fields: list[Field]) -> dict[str, str]:
    """Names without separators, and without a short prefix that every column shares."""
    prefixes = {field.name[: field.name.find("_", 0, 5) + 1] for field in fields}
    skip = len(prefixes.pop()) if len(prefixes) == 1 < len(fields) else 0
    return {field.name: _letters(field.name[skip:]) for field in fields}


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _refers(column: str, table: str, key: str) -> bool:
    """Whether a column's name suggests that it holds values of a table's key."""
    if key not in KEY_WORDS and len(key) > 2 and column.endswith(key):
        return True
    if not key.endswith(KEY_WORDS):
        return False
    subject = next((column.removesuffix(w) for w in KEY_WORDS if column.endswith(w)), column)
    name = _letters(table).removeprefix("dim").removesuffix("dim")
    singulars = {
        name,
        name.removesuffix("s"),
        name.removesuffix("es"),
        name.removesuffix("ies") + "y",
    }
    names_table = subject.endswith(tuple(singulars)) or name.startswith(subject)
    return len(subject) > 2 and names_table and (key in KEY_WORDS or key.startswith(subject[:3]))
