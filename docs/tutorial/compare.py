"""Compares som with scikit-learn's k-means on tables whose last column is the true class.

Usage: python compare.py FILE...   (with som on the PATH, and a server running)
"""

import io
import subprocess
import sys
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.preprocessing import StandardScaler

MODEL_NAME = "tutorial-comparison"
SHUFFLE_COUNT = 4


def run_som(*args: str, table: Any = None) -> str:
    csv_text = "" if table is None else table.to_csv(index=False)
    result = subprocess.run(
        ["som", *args], input=csv_text, capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        sys.exit(result.stderr)
    return str(result.stdout)


def train_model(table: Any) -> None:
    run_som("train", MODEL_NAME, "-", "--label", table.columns[-1], table=table)


def find_bmus(table: Any, flag: str) -> Any:
    return pd.read_csv(io.StringIO(run_som("bmu", MODEL_NAME, "-", flag, table=table)))


def fit_k_means(rows: Any, center_count: int) -> Any:
    return KMeans(center_count, n_init=10, random_state=0).fit(rows)


def compute_z_scores(table: Any, reference: Any) -> Any:
    return StandardScaler().fit(reference.iloc[:, :-1]).transform(table.iloc[:, :-1])


def compare_clusters(table: Any) -> dict[str, list[str]]:
    true_labels = table.iloc[:, -1]
    rows = compute_z_scores(table, table)
    class_count = true_labels.nunique()
    train_model(table)
    detected_clusterings = [
        find_bmus(table, "--clusters")["cluster"].to_numpy(),
        max(
            (fit_k_means(rows, center_count).labels_ for center_count in range(2, 9)),
            key=lambda clusters: silhouette_score(rows, clusters),
        ),
    ]
    fixed_k_clusterings = [
        find_bmus(table, f"--clusters={class_count}")["cluster"],
        fit_k_means(rows, class_count).labels_,
    ]
    return {
        "clusters found": [str(len(set(clusters))) for clusters in detected_clusterings],
        "ARI": [
            f"{adjusted_rand_score(true_labels, clusters):.2f}" for clusters in detected_clusterings
        ],
        f"ARI, given k={class_count}": [
            f"{adjusted_rand_score(true_labels, clusters):.2f}" for clusters in fixed_k_clusterings
        ],
    }


def classify_by_k_means(train_table: Any, test_table: Any, center_count: int) -> Any:
    """Predicts the majority class of the training rows assigned to the nearest center."""
    model = fit_k_means(compute_z_scores(train_table, train_table), center_count)
    classes = train_table.iloc[:, -1].groupby(model.labels_).agg(lambda labels: labels.mode()[0])
    return classes[model.predict(compute_z_scores(test_table, train_table))].to_numpy()


def compare_accuracy(table: Any) -> dict[str, list[str]]:
    true_labels = table.iloc[:, -1]
    som_correct_count = per_class_correct_count = per_cell_correct_count = 0
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=SHUFFLE_COUNT, random_state=0)
    for train_indices, test_indices in folds.split(table, true_labels):
        train_table, test_table = table.iloc[train_indices], table.iloc[test_indices]
        expected_labels = test_table.iloc[:, -1].to_numpy()
        train_model(train_table)
        cell_count = len(pd.read_csv(io.StringIO(run_som("cells", MODEL_NAME))))
        som_correct_count += (find_bmus(test_table, "--classify")["label"] == expected_labels).sum()
        per_class_correct_count += (
            classify_by_k_means(train_table, test_table, true_labels.nunique()) == expected_labels
        ).sum()
        per_cell_correct_count += (
            classify_by_k_means(train_table, test_table, cell_count) == expected_labels
        ).sum()
    accuracies = [
        f"{correct_count / len(table) / SHUFFLE_COUNT:.1%}"
        for correct_count in (som_correct_count, per_cell_correct_count, per_class_correct_count)
    ]
    return {
        f"accuracy, {cell_count} centers": accuracies[:2],
        f"accuracy, {true_labels.nunique()} centers": ["", accuracies[2]],
    }


def main() -> None:
    for path in map(Path, sys.argv[1:]):
        table = pd.read_csv(path)
        print(f"{path.name:<24}{'som':>8}{'k-means':>10}")
        results = compare_clusters(table) | compare_accuracy(table)
        for name, (som_value, k_means_value) in results.items():
            print(f"  {name:<22}{som_value:>8}{k_means_value:>10}")
        run_som("delete", MODEL_NAME)


if __name__ == "__main__":
    main()
