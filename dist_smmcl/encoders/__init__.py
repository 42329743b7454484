"""Raw cells become views: tables, text and images. Each encoder imports its library only when it is used."""
