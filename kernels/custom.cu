// From the g and h of a custom objective to what the grower reads.
