"""The types of a study's values and columns."""

from neuroharm.study.columns import BoolArray, Column, Factor, FloatArray, IntArray
