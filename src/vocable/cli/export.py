"""`vocable export`."""

from typer import Typer

export = Typer(help="Write the model in a form that another engine takes.")
