"""`chi acp`: sessions in an editor, over the Agent Client Protocol."""
