"""The data release of Fareed (2026). It carries no licence, so it is read and never shipped."""
