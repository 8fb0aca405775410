"""One prompt over many items: `chi map` and `Client.map`."""
