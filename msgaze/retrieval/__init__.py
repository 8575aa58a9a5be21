"""Instance search with a saliency-weighted bag of local features: SalBoW (Mohedano et al. 2018)."""

from msgaze.readers.queries import Query, read_queries
from msgaze.retrieval.evaluation import average_precision, compare_weightings, ranking
from msgaze.retrieval.features import local_features
from msgaze.retrieval.search import center_prior, descriptors, search
from msgaze.retrieval.vocabulary import assign_words, build_index, fit_vocabulary

__all__ = [
    "Query",
    "assign_words",
    "average_precision",
    "build_index",
    "center_prior",
    "compare_weightings",
    "descriptors",
    "fit_vocabulary",
    "local_features",
    "ranking",
    "read_queries",
    "search",
]
