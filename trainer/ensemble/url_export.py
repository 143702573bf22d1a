"""The URL model as a TFLite graph: the n-gram scores, then XGBoost's trees as tensor operations."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gateway.detectors.bundle import URL_MODEL, Bundle, UrlCard
from gateway.detectors.redirect.url import LEXICAL, PARTS
from trainer.ensemble.fexgb import FeXgbClassifier
from trainer.ensemble.ngrams import DAMPING, PARTS_OF_SCORES
from trainer.ensemble.url_model import THRESHOLD, TrainedUrlModel
from trainer.export import tensorflow, to_tflite

LEAF_UNIT = 2.0**-22  # leaves are added as whole numbers, so that no kernel's order of adding changes a score


@dataclass(frozen=True)
class Forest:
    """All the trees' nodes in one row. A walk steps to `left`, or to the node after it if `feature >= threshold`."""

    roots: NDArray[np.int32]
    feature: NDArray[np.int32]
    threshold: NDArray[np.float32]
    left: NDArray[np.int32]  # a leaf leads to itself
    leaf: NDArray[np.int32]  # in LEAF_UNITs
    depth: int
    bias: float


def flatten(classifier: FeXgbClassifier) -> Forest:
    """The trees of a two-class FE-XGB, reading its input before the choice of features."""
    learner = json.loads(classifier.model_.get_booster().save_raw("json"))["learner"]
    trees = learner["gradient_booster"]["model"]["trees"]
    sizes = [len(tree["left_children"]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    left, right, feature, value = (
        np.concatenate([tree[field] for tree in trees])
        for field in ("left_children", "right_children", "split_indices", "split_conditions")
    )
    is_leaf = left < 0
    assert np.all(is_leaf | (right == left + 1)), "XGBoost numbers a node's children one after the other"
    prior = float(learner["learner_model_param"]["base_score"].strip("[]"))
    return Forest(
        roots=roots.astype(np.int32),
        feature=classifier.features_[np.where(is_leaf, 0, feature)].astype(np.int32),
        threshold=np.where(is_leaf, np.finfo(np.float32).max, value).astype(np.float32),
        left=np.where(is_leaf, np.arange(len(left)), left + np.repeat(roots, sizes)).astype(np.int32),
        leaf=np.rint(np.where(is_leaf, value, 0) / LEAF_UNIT).astype(np.int32),
        depth=classifier.parameters_["max_depth"],
        bias=float(np.log(prior / (1 - prior))),
    )


def bundled(base: Bundle, model: TrainedUrlModel, training: dict[str, Any]) -> Bundle:
    """`base` with this URL model, not yet written."""
    card = UrlCard(
        features=list(LEXICAL), threshold=THRESHOLD, redirect_threshold=model.redirect_threshold, training=training
    )
    manifest = replace(base.manifest, url=card)
    return replace(base, manifest=manifest, files=base.files | {URL_MODEL: export(model)})


def export(model: TrainedUrlModel) -> bytes:
    tf = tensorflow()
    forest = flatten(model.trees)
    table = (model.table.astype(np.int16) + 128).astype(np.uint8)  # every runtime can cast this type

    def ngram_scores(grams: Any, counts: Any) -> Any:
        running = tf.pad(tf.cumsum(tf.cast(tf.gather(table, grams), tf.int32)), [[1, 0]])
        ends = tf.reshape(tf.cumsum(tf.reshape(counts, [-1])), [-1, len(PARTS)])
        sums = tf.gather(running, ends) - tf.gather(running, ends - counts) - 128 * counts
        return tf.floor(tf.cast(sums, tf.float32) * tf.gather(DAMPING, counts)) @ PARTS_OF_SCORES

    def graph(lexical: Any, grams: Any, counts: Any) -> Any:
        rows = tf.concat([lexical, ngram_scores(grams, counts)], axis=1)
        nodes = forest.roots  # [trees], and [urls, trees] after the first step
        for step in range(forest.depth):
            values = tf.gather(rows, tf.gather(forest.feature, nodes), axis=1, batch_dims=min(step, 1))
            nodes = tf.gather(forest.left, nodes) + tf.cast(values >= tf.gather(forest.threshold, nodes), tf.int32)
        margin = tf.cast(tf.reduce_sum(tf.gather(forest.leaf, nodes), axis=1), tf.float32) * LEAF_UNIT
        return tf.sigmoid(margin + forest.bias)

    return to_tflite(
        graph,
        tf.TensorSpec([None, len(LEXICAL)], tf.float32, "lexical"),
        tf.TensorSpec([None], tf.int32, "grams"),
        tf.TensorSpec([None, len(PARTS)], tf.int32, "counts"),
    )
