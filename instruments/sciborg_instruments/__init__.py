"""The instruments that ship with sciborg-graph, one package each."""
