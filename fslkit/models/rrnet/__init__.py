"""RR-Net (Applied Sciences 2025, 15, 9953): BiFRN with FEAM, CASA and RFSR. Equation numbers are its own."""
