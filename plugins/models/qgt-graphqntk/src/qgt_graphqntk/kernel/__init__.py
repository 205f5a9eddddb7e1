"""The tangent kernel of an infinitely wide graph network (Du et al. 2019).

For two graphs, S (covariance) and T (tangent kernel) have a row for each node u of the first and a
column for each node v of the second. Both start as the inner products of the nodes' inputs. With
P and P' the matrices that mix each graph's nodes, one *block* is

    sum      S <- P S P'^T,   T <- P T P'^T
    ReLU     r = S_uv / sqrt(q_u q'_v),   d = 1 - arccos(r) / pi          (once for each layer)
             S_uv <- sqrt(q_u q'_v) (r d + sqrt(1 - r^2) / pi),   T_uv <- T_uv d + S_uv

where q is the diagonal of S for a graph with itself. The *readout* sums the entries of T.
Attention, between blocks, is a weighted sum of the same form and a multiple of S added to T.

Three things make that fast and finite:

Colours   After l blocks an entry depends only on its two nodes' Weisfeiler-Lehman colours at
          depth l. So S and T keep a row for each colour, not for each node.
Tiles     A tile is a group of graphs with a few hundred colours in all. S and T of two whole
          tiles fit in the processor's cache, and serve all their pairs of graphs at once.
Scales    Entries grow without bound, so each row and column has a logarithmic scale, and the
          stored entry is Z_uv / exp(log_u + log'_v). The scales are absorbed into P.

features.py and categories.py give the inputs, union.py lays graphs side by side, colours.py finds
colours and tiles, sums.py is the sum, and recursion.py runs the blocks on the loops in native/.
"""
