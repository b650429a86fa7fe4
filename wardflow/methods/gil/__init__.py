"""Gradient importance learning (Gao et al., ICLR 2022): training on incomplete inputs without imputation."""
