"""From views to graphs: reduction, neighbours, edge weights and Laplacians."""
