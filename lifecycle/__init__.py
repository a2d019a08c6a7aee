"""The jobs around a judge."""

from .. import data as data
