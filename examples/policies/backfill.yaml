# Keeps large gangs from starving, spares recent work, and caps each queue's weekly use.
apiVersion: muster.dev/v1alpha1
kind: QueuePolicy
metadata:
  name: fair-over-time
spec:
  cohorts: [research]
  backfill: {enabled: true}
  ageing: {every: 1h, by: 1, upTo: 100}
  protection: {minimumRunTime: 30m, victimOrder: LeastWorkLost}
  history: {halfLife: 168h}
  budget: {acceleratorHours: 20000, period: Week, whenSpent: Demote}
