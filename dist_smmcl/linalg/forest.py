"""Extremely randomised trees, fitted by scikit-learn and kept as plain arrays, so that a store holds no pickle."""

from dataclasses import dataclass

import numpy as np

from dist_smmcl.importing import IMPORTING
from dist_smmcl.linalg.compiling import compiled


@dataclass(frozen=True)
class Forest:
    roots: np.ndarray
    nodes: np.ndarray
    """For each node its column and its two children; for a leaf, -1 and then its class."""
    thresholds: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, labels: np.ndarray, weights: np.ndarray, trees: int, random_state: int) -> Forest:
        with IMPORTING:
            from sklearn.tree import ExtraTreeClassifier

        points, roots, nodes, thresholds = np.ascontiguousarray(points, np.float32), [0], [], []
        for number in range(trees):
            model = ExtraTreeClassifier(random_state=np.random.RandomState([random_state, number]))
            tree = model.fit(points, labels, weights.astype(float), check_input=False).tree_
            splits = np.column_stack([tree.feature, tree.children_left + roots[-1], tree.children_right + roots[-1]])
            leaves = tree.children_left < 0
            splits[leaves, 0] = -1
            splits[leaves, 1] = model.classes_[tree.value[leaves, 0].argmax(1)]
            nodes.append(splits)
            thresholds.append(tree.threshold)
            roots.append(roots[-1] + tree.node_count)
        return cls(np.array(roots[:-1]), np.vstack(nodes).astype(np.int32), np.concatenate(thresholds))

    def votes(self, points: np.ndarray, classes: int) -> np.ndarray:
        """Return the share of the trees that vote for each class."""
        counts = np.zeros((len(points), classes), np.float32)
        _count(np.ascontiguousarray(points, np.float32), self.roots, self.nodes, self.thresholds, counts)
        return counts / len(self.roots)


@compiled()
def _count(points: np.ndarray, roots: np.ndarray, nodes: np.ndarray, thresholds: np.ndarray, out: np.ndarray) -> None:
    for root in roots:
        for row in range(len(points)):
            node = root
            while nodes[node, 0] >= 0:
                node = nodes[node, 1 + (points[row, nodes[node, 0]] > thresholds[node])]
            out[row, nodes[node, 1]] += 1
