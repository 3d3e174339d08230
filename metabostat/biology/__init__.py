"""From features to compounds, and from compounds to sets such as pathways."""
