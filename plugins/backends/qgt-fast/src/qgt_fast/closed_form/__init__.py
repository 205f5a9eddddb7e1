"""One Ising layer, with angles (theta_0, t, theta_1), as a formula with no state.

The first mixer leaves every qubit with <Z> = z = cos 2 theta_0 and, for S = X + iY, with
<S> = m = -i sin 2 theta_0. The layer commutes with Z, and multiplies S_i by exp(2it w_ik Z_k) for
each neighbour k. The qubits are independent before it, so each k averages to a factor

    f(x) = cos 2tx + i z sin 2tx.

With products over all k other than i and j, and f(0) = 1:

    <S_i S_j>  = m^2 prod f(w_ik + w_jk)      <S_i Z_j> = m (z cos + i sin)(2t w_ij) prod f(w_ik)
    <S_i S_j*> = |m|^2 prod f(w_ik - w_jk)    <Z_i Z_j> = z^2

The last mixer only rotates the 3 x 3 block. Derivatives by theta_0 and t ride along as dual
numbers, and nothing is ever divided by f, which may be zero.

``formula`` turns the four products into a block. ``all_pairs`` takes them for whole graphs, and
``chosen_pairs`` for a list of pairs, with no n x n array.
"""
