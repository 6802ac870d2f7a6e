"""Ids, visits, groups, ages and the other columns that describe the scans."""
