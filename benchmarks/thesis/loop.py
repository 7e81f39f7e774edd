"""The thesis's schedule in a plain loop: one fit for each budget, 200 epochs, batches of 200.

It needs PyTorch, so speed.py runs it with another interpreter. It prints its seconds.
"""

import time

import torch

torch.manual_seed(0)
x = torch.randint(2, (8000,)).float()
rows = torch.stack([x, x], 1)
outputs = torch.tensor([[0.0], [1.0]])
start = time.perf_counter()
for budget in torch.linspace(0, 1, 11):
    privatizer, adversary = torch.nn.Linear(2, 1), torch.nn.Linear(1, 1)
    hiding, seeking = (torch.optim.Adam(net.parameters(), 1e-3) for net in (privatizer, adversary))
    for _ in range(200):
        for batch in rows[torch.randperm(len(rows))].split(200):
            secret, useful = batch[:, :1], batch[:, 1:]
            one = privatizer(batch).sigmoid()
            chances, guess = torch.cat([1 - one, one], 1), adversary(outputs).sigmoid().T
            right = (secret * guess + (1 - secret) * (1 - guess) + 1e-7).log()
            excess = ((one - useful).abs() - budget).relu()
            hidden = (chances * right.detach()).sum(1).mean() + 500 * (excess**2).mean()
            found = (chances.detach() * right).sum(1).mean()
            hiding.zero_grad()
            seeking.zero_grad()
            (hidden - found).backward()
            hiding.step()
            seeking.step()
print(time.perf_counter() - start)
