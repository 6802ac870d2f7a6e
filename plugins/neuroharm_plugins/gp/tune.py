from types import SimpleNamespace
T = SimpleNamespace(knee=0.1, length=0.5, rank=7, irank=4, il=0.3, srank=4, c=1.5, amax=0.9, aprior=4.0, cut=3.0, sweeps=8,
  nu=3.0, nus=10.0, nusite=3.0, nussite=10.0, hinge=1.5, tmax=0.5, tprior=20.0, drop=6.0, common=1.0, sv=1.0)
