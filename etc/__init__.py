"""Files for operators, installed as magnum_capi.etc."""
