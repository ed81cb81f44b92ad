"""The built-in scorers, by name."""

from mmkg.scoring.base import Scorer
from mmkg.scoring.bilinear import LFM, Analogy, ComplEx, DistMult, HolE, InterTris, Rescal
from mmkg.scoring.mixtures import CTransR, TransG
from mmkg.scoring.neural import NTN, SLM, SMEBilinear, SMELinear
from mmkg.scoring.regions import KG2E, ManifoldE
from mmkg.scoring.translation import (
    SE,
    PTransEAdd,
    PTransEMul,
    PTransERnn,
    RotatE,
    TransD,
    TransE,
    TransH,
    TranSparseSeparate,
    TranSparseShare,
    TransR,
    Unstructured,
)

SCORERS: dict[str, type[Scorer]] = {
    "analogy": Analogy,
    "complex": ComplEx,
    "ctransr": CTransR,
    "distmult": DistMult,
    "hole": HolE,
    "intertris": InterTris,
    "kg2e": KG2E,
    "lfm": LFM,
    "manifolde": ManifoldE,
    "ntn": NTN,
    "ptranse-add": PTransEAdd,
    "ptranse-mul": PTransEMul,
    "ptranse-rnn": PTransERnn,
    "rescal": Rescal,
    "rotate": RotatE,
    "se": SE,
    "slm": SLM,
    "sme-bilinear": SMEBilinear,
    "sme-linear": SMELinear,
    "transd": TransD,
    "transe": TransE,
    "transg": TransG,
    "transh": TransH,
    "transparse-separate": TranSparseSeparate,
    "transparse-share": TranSparseShare,
    "transr": TransR,
    "unstructured": Unstructured,
}
