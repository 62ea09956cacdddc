-- Made-up rows in format 1, with every column filled. This folder is never edited.
INSERT INTO "runs" VALUES('a010e3881566b74d658ecc51eec325a3',0,'=made up, "é"','A100-40GB','2g.10gb',3600.125,3.00000000000000044408e-01,7.5,1000.0,9001.0,9856.0,0.1,0.2,0.05,0.3,0.4,0.5,12.0,3590.0,'gpm',0,'timeout',64,'time-slicing',3,7200.0,3600.0,'east','slurm','42','ann',1772370000000,1772373600250,'node-1','GPU-1',2,0,0.5,16000.0,250.5);
INSERT INTO "runs" VALUES('ca1c3cc255b0252084dd87536fa66778',0,'bare','T4','full',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'ok',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workloads" VALUES('=made up, "é"',1);
INSERT INTO "workloads" VALUES('bare',1);
UPDATE history SET revision = 1;
