"""The live view of KFlash. pyqtgraph is imported only when the first plot is built."""
