"""A tuning run, an evaluation, a comparison, and the studies."""

from .. import data as data
