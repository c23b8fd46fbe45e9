"""PubChem's compounds and bioassays, through its PUG REST service."""

from sciborg_instruments.pubchem._model import PubChem

__all__ = ["PubChem"]
