"""The data that every analysis starts from."""

from neuroharm.study.columns import BoolArray, Column, Factor, FloatArray, IntArray
from neuroharm.study.grid import VoxelGrid
from neuroharm.study.history import Exclusion, History
from neuroharm.study.study import AGE, HEAD_SIZE, SEX, Block, Study
