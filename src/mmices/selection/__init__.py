"""Stage 4: choosing each query's demonstrations. The paper's Algorithm 1 is `methods.mmices`."""
