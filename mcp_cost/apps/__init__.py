"""The programs that spend: one folder each, behind one interface."""
