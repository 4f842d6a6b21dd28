"""The student recogniser: a Conformer transducer, its losses and its search."""
