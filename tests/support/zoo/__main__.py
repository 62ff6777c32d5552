"""Build a model of the zoo and its conversions, and print their paths."""

import argparse

from tests.support.zoo.catalogue import CONVERSIONS, SOURCES, model

parser = argparse.ArgumentParser(prog="python -m tests.support.zoo", description=__doc__)
parser.add_argument("name", choices=SOURCES)
parser.add_argument("conversions", nargs="*", help=f"of: float, {', '.join(CONVERSIONS)}")
args = parser.parse_args()
for conversion in args.conversions or ["float"]:
    print(model(args.name, conversion), flush=True)
