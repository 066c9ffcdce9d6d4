"""The requests that change a store or the Hub. Bales and exports are both written with them."""
