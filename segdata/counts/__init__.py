"""One pair, one row of counts: exact integers from which every score follows."""
