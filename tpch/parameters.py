"""The values that each query may be given, after clause 2.4 of the TPC-H specification."""

from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from random import Random
from typing import Any

from sqlglot import exp

_REGIONS = {
    "AFRICA": ["ALGERIA", "ETHIOPIA", "KENYA", "MOROCCO", "MOZAMBIQUE"],
    "AMERICA": ["ARGENTINA", "BRAZIL", "CANADA", "PERU", "UNITED STATES"],
    "ASIA": ["CHINA", "INDIA", "INDONESIA", "JAPAN", "VIETNAM"],
    "EUROPE": ["FRANCE", "GERMANY", "ROMANIA", "RUSSIA", "UNITED KINGDOM"],
    "MIDDLE EAST": ["EGYPT", "IRAN", "IRAQ", "JORDAN", "SAUDI ARABIA"],
}
_NATIONS = [nation for nations in _REGIONS.values() for nation in nations]
_SEGMENTS = ["AUTOMOBILE", "BUILDING", "FURNITURE", "HOUSEHOLD", "MACHINERY"]
_MODES = ["AIR", "FOB", "MAIL", "RAIL", "REG AIR", "SHIP", "TRUCK"]
_TYPES = [
    ["ECONOMY", "LARGE", "MEDIUM", "PROMO", "SMALL", "STANDARD"],
    ["ANODIZED", "BRUSHED", "BURNISHED", "PLATED", "POLISHED"],
    ["BRASS", "COPPER", "NICKEL", "STEEL", "TIN"],
]
_CONTAINERS = [
    ["JUMBO", "LG", "MED", "SM", "WRAP"],
    ["BAG", "BOX", "CAN", "CASE", "DRUM", "JAR", "PACK", "PKG"],
]
_REMARKS = [
    ["express", "pending", "special", "unusual"],
    ["accounts", "deposits", "packages", "requests"],
]
_COLORS = """
    almond antique aquamarine azure beige bisque black blanched blue blush brown burlywood
    burnished chartreuse chiffon chocolate coral cornflower cornsilk cream cyan dark deep dim
    dodger drab firebrick floral forest frosted gainsboro ghost goldenrod green grey honeydew hot
    indian ivory khaki lace lavender lawn lemon light lime linen magenta maroon medium metallic
    midnight mint misty moccasin navajo navy olive orange orchid pale papaya peach peru pink plum
    powder puff purple red rose rosy royal saddle salmon sandy seashell sienna sky slate smoke
    snow spring steel tan thistle tomato turquoise violet wheat white yellow
""".split()  # noqa: SIM905


def draw(number: int, random: Random, scale: float) -> dict[str, Any]:
    def words(choices: list[list[str]], separator: str = " ") -> str:
        return separator.join(map(random.choice, choices))

    def month(months: int, skipped: int = 0) -> date:
        """The start of one of so many months, counted from January 1993."""
        years, rest = divmod(skipped + random.randrange(months), 12)
        return date(1993 + years, 1 + rest, 1)

    def brand() -> str:
        return f"Brand#{random.randint(1, 5)}{random.randint(1, 5)}"

    year = date(random.randint(1993, 1997), 1, 1)
    region = random.choice(list(_REGIONS))
    nation, color = random.choice(_REGIONS[region]), random.choice(_COLORS)
    delta = exp.Interval(this=exp.convert(str(random.randint(60, 120))), unit=exp.var("DAY"))
    discount = Decimal(random.randint(2, 9)) / 100
    quantities = [random.randint(1, 10), random.randint(10, 20), random.randint(20, 30)]
    queries: dict[int, dict[str, Any]] = {
        1: {"delta": delta},
        2: {
            "size": random.randint(1, 50),
            "type_pattern": f"%{words(_TYPES[2:])}",
            "region": region,
        },
        3: {"segment": random.choice(_SEGMENTS), "date": date(1995, 3, random.randint(1, 31))},
        4: {"date": month(58)},
        5: {"region": region, "date": year},
        6: {"date": year, "discount": discount, "quantity": random.randint(24, 25)},
        7: _numbered("nation", random.sample(_NATIONS, 2)),
        8: {"nation": nation, "region": region, "type": words(_TYPES)},
        9: {"color_pattern": f"%{color}%"},
        10: {"date": month(24, skipped=1)},
        11: {"nation": nation, "fraction": Decimal(f"{0.0001 / scale:.10f}")},
        12: {"date": year} | _numbered("mode", random.sample(_MODES, 2)),
        13: {"pattern": f"%{words(_REMARKS, '%')}%"},
        14: {"date": month(60)},
        15: {"date": month(58)},
        16: {"brand": brand(), "type_pattern": f"{words(_TYPES[:2])}%"}
        | _numbered("size", random.sample(range(1, 51), 8)),
        17: {"brand": brand(), "container": words(_CONTAINERS)},
        18: {"quantity": random.randint(312, 315)},
        19: _numbered("brand", [brand(), brand(), brand()]) | _numbered("quantity", quantities),
        20: {"color_pattern": f"{color}%", "date": year, "nation": nation},
        21: {"nation": nation},
        22: _numbered("code", map(str, random.sample(range(10, 35), 7))),
    }
    return queries[number]


def _numbered(name: str, values: Iterable[Any]) -> dict[str, Any]:
    return {f"{name}{number}": value for number, value in enumerate(values, 1)}
