"""`claimtasks report`: one offline HTML page about any number of runs."""
