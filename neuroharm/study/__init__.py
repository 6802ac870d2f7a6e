"""The data that every analysis starts from."""

from neuroharm.study.columns import AGE, HEAD_SIZE, SEX, BoolArray, Column, Factor, FloatArray, IntArray
from neuroharm.study.grid import VoxelGrid
from neuroharm.study.history import Account, Exclusion, History
from neuroharm.study.study import Block, Study
