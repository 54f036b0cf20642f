-- The stored inverse Hessian times each gradient. A row's estimating equation, along this direction, is what
-- the row does to a mean by way of the fitted coefficients. The pairs of one model are numbered in a row.
SELECT cell_id AS direction_cell, group_id AS direction_group, pair - block + row_block AS direction_pair,
    row_term AS direction_term, sum(list_inner_product(entries, gradient)) AS direction
FROM gradients JOIN {{ stored.inverse }} USING (group_id, model_id, block)
GROUP BY 1, 2, 3, 4
