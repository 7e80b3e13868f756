"""Roll and lag features: a statistic of one counter over the window that ends with each bin.

`catalogue` names them and is cheap to import. `compute` fills them in, through the compiled `kernels` for the
built-in statistics and through `calculators` for the rest of tsfresh. `selection` ranks candidates by mRMR.
"""
