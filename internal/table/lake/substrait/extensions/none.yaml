urn: extension:serac:none
